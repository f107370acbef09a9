<!-- What contracts use of the standard namespaces, so that none has to be fetched. A contract's own copy wins. -->
<definitions xmlns:xs="http://www.w3.org/2001/XMLSchema">
  <types>
    <xs:schema targetNamespace="http://www.w3.org/XML/1998/namespace">
      <xs:attribute name="lang">
        <xs:simpleType>
          <xs:restriction base="xs:token"><xs:pattern value="([a-zA-Z]{1,8}(-[a-zA-Z0-9]{1,8})*)?"/></xs:restriction>
        </xs:simpleType>
      </xs:attribute>
      <xs:attribute name="space">
        <xs:simpleType>
          <xs:restriction base="xs:token"><xs:enumeration value="default"/><xs:enumeration value="preserve"/></xs:restriction>
        </xs:simpleType>
      </xs:attribute>
      <xs:attribute name="base" type="xs:anyURI"/>
      <xs:attribute name="id" type="xs:ID"/>
      <xs:attributeGroup name="specialAttrs">
        <xs:attribute ref="xml:base"/><xs:attribute ref="xml:lang"/><xs:attribute ref="xml:space"/><xs:attribute ref="xml:id"/>
      </xs:attributeGroup>
    </xs:schema>

    <xs:schema targetNamespace="http://www.w3.org/1999/xlink">
      <xs:attribute name="href" type="xs:anyURI"/>
      <xs:attribute name="role" type="xs:anyURI"/>
      <xs:attribute name="arcrole" type="xs:anyURI"/>
      <xs:attribute name="type" type="xs:token"/>
      <xs:attribute name="title" type="xs:string"/>
      <xs:attribute name="show" type="xs:token"/>
      <xs:attribute name="actuate" type="xs:token"/>
    </xs:schema>

    <xs:schema targetNamespace="http://schemas.xmlsoap.org/soap/envelope/">
      <xs:attribute name="mustUnderstand">
        <xs:simpleType><xs:restriction base="xs:boolean"><xs:pattern value="0|1"/></xs:restriction></xs:simpleType>
      </xs:attribute>
      <xs:attribute name="actor" type="xs:anyURI"/>
      <xs:attribute name="encodingStyle" type="xs:string"/>
    </xs:schema>

    <xs:schema targetNamespace="http://www.w3.org/2003/05/soap-envelope">
      <xs:attribute name="mustUnderstand" type="xs:boolean"/>
      <xs:attribute name="relay" type="xs:boolean"/>
      <xs:attribute name="role" type="xs:anyURI"/>
      <xs:attribute name="encodingStyle" type="xs:anyURI"/>
    </xs:schema>

    <xs:schema targetNamespace="http://www.w3.org/2005/05/xmlmime" xmlns:own="http://www.w3.org/2005/05/xmlmime">
      <xs:attribute name="contentType">
        <xs:simpleType><xs:restriction base="xs:string"><xs:minLength value="3"/></xs:restriction></xs:simpleType>
      </xs:attribute>
      <xs:complexType name="base64Binary">
        <xs:simpleContent><xs:extension base="xs:base64Binary"><xs:attribute ref="own:contentType"/></xs:extension></xs:simpleContent>
      </xs:complexType>
      <xs:complexType name="hexBinary">
        <xs:simpleContent><xs:extension base="xs:hexBinary"><xs:attribute ref="own:contentType"/></xs:extension></xs:simpleContent>
      </xs:complexType>
    </xs:schema>

    <xs:schema targetNamespace="http://www.w3.org/2004/11/xmlmime" xmlns:own="http://www.w3.org/2004/11/xmlmime">
      <xs:attribute name="contentType">
        <xs:simpleType><xs:restriction base="xs:string"><xs:minLength value="3"/></xs:restriction></xs:simpleType>
      </xs:attribute>
      <xs:complexType name="base64Binary">
        <xs:simpleContent><xs:extension base="xs:base64Binary"><xs:attribute ref="own:contentType"/></xs:extension></xs:simpleContent>
      </xs:complexType>
      <xs:complexType name="hexBinary">
        <xs:simpleContent><xs:extension base="xs:hexBinary"><xs:attribute ref="own:contentType"/></xs:extension></xs:simpleContent>
      </xs:complexType>
    </xs:schema>

    <xs:schema targetNamespace="http://www.w3.org/2004/08/xop/include" xmlns:own="http://www.w3.org/2004/08/xop/include">
      <xs:element name="Include" type="own:Include"/>
      <xs:complexType name="Include"><xs:attribute name="href" type="xs:anyURI" use="required"/></xs:complexType>
    </xs:schema>

    <xs:schema targetNamespace="http://www.w3.org/2005/08/addressing" xmlns:own="http://www.w3.org/2005/08/addressing" elementFormDefault="qualified">
      <xs:element name="To" type="own:AttributedURIType"/>
      <xs:element name="Action" type="own:AttributedURIType"/>
      <xs:element name="MessageID" type="own:AttributedURIType"/>
      <xs:element name="RelatesTo" type="own:RelatesToType"/>
      <xs:element name="From" type="own:EndpointReferenceType"/>
      <xs:element name="ReplyTo" type="own:EndpointReferenceType"/>
      <xs:element name="FaultTo" type="own:EndpointReferenceType"/>
      <xs:element name="EndpointReference" type="own:EndpointReferenceType"/>
      <xs:element name="ReferenceParameters" type="own:ReferenceParametersType"/>
      <xs:element name="Metadata" type="own:MetadataType"/>
      <xs:attribute name="IsReferenceParameter" type="xs:boolean"/>
      <xs:complexType name="AttributedURIType">
        <xs:simpleContent><xs:extension base="xs:anyURI"><xs:anyAttribute namespace="##other"/></xs:extension></xs:simpleContent>
      </xs:complexType>
      <xs:complexType name="RelatesToType">
        <xs:simpleContent>
          <xs:extension base="xs:anyURI"><xs:attribute name="RelationshipType" type="xs:anyURI"/><xs:anyAttribute namespace="##other"/></xs:extension>
        </xs:simpleContent>
      </xs:complexType>
      <xs:complexType name="EndpointReferenceType">
        <xs:sequence>
          <xs:element name="Address" type="own:AttributedURIType"/>
          <xs:element ref="own:ReferenceParameters" minOccurs="0"/>
          <xs:element ref="own:Metadata" minOccurs="0"/>
          <xs:any namespace="##other" minOccurs="0" maxOccurs="unbounded"/>
        </xs:sequence>
        <xs:anyAttribute namespace="##other"/>
      </xs:complexType>
      <xs:complexType name="ReferenceParametersType">
        <xs:sequence><xs:any minOccurs="0" maxOccurs="unbounded"/></xs:sequence><xs:anyAttribute namespace="##other"/>
      </xs:complexType>
      <xs:complexType name="MetadataType">
        <xs:sequence><xs:any minOccurs="0" maxOccurs="unbounded"/></xs:sequence><xs:anyAttribute namespace="##other"/>
      </xs:complexType>
    </xs:schema>

    <xs:schema targetNamespace="http://schemas.xmlsoap.org/ws/2004/08/addressing" xmlns:own="http://schemas.xmlsoap.org/ws/2004/08/addressing" elementFormDefault="qualified">
      <xs:element name="To" type="own:AttributedURI"/>
      <xs:element name="Action" type="own:AttributedURI"/>
      <xs:element name="MessageID" type="own:AttributedURI"/>
      <xs:element name="RelatesTo" type="own:AttributedURI"/>
      <xs:element name="From" type="own:EndpointReferenceType"/>
      <xs:element name="ReplyTo" type="own:EndpointReferenceType"/>
      <xs:element name="FaultTo" type="own:EndpointReferenceType"/>
      <xs:element name="EndpointReference" type="own:EndpointReferenceType"/>
      <xs:complexType name="AttributedURI">
        <xs:simpleContent><xs:extension base="xs:anyURI"><xs:anyAttribute namespace="##other"/></xs:extension></xs:simpleContent>
      </xs:complexType>
      <xs:complexType name="EndpointReferenceType">
        <xs:sequence>
          <xs:element name="Address" type="own:AttributedURI"/>
          <xs:element name="ReferenceProperties" type="own:ReferenceParametersType" minOccurs="0"/>
          <xs:element name="ReferenceParameters" type="own:ReferenceParametersType" minOccurs="0"/>
          <xs:element name="PortType" type="xs:QName" minOccurs="0"/>
          <xs:element name="ServiceName" minOccurs="0">
            <xs:complexType>
              <xs:simpleContent><xs:extension base="xs:QName"><xs:attribute name="PortName" type="xs:NCName"/></xs:extension></xs:simpleContent>
            </xs:complexType>
          </xs:element>
          <xs:any namespace="##other" minOccurs="0" maxOccurs="unbounded"/>
        </xs:sequence>
        <xs:anyAttribute namespace="##other"/>
      </xs:complexType>
      <xs:complexType name="ReferenceParametersType">
        <xs:sequence><xs:any minOccurs="0" maxOccurs="unbounded"/></xs:sequence>
      </xs:complexType>
    </xs:schema>

    <!-- Java and PHP toolkits use these without always defining them. -->
    <xs:schema targetNamespace="http://xml.apache.org/xml-soap" xmlns:own="http://xml.apache.org/xml-soap">
      <xs:complexType name="Map">
        <xs:sequence><xs:element name="item" type="own:mapItem" minOccurs="0" maxOccurs="unbounded"/></xs:sequence>
      </xs:complexType>
      <xs:complexType name="mapItem">
        <xs:sequence><xs:element name="key" nillable="true"/><xs:element name="value" nillable="true"/></xs:sequence>
      </xs:complexType>
      <xs:complexType name="Vector">
        <xs:sequence><xs:element name="item" nillable="true" minOccurs="0" maxOccurs="unbounded"/></xs:sequence>
      </xs:complexType>
      <xs:complexType name="Element"><xs:sequence><xs:any/></xs:sequence></xs:complexType>
      <xs:complexType name="Document"><xs:sequence><xs:any/></xs:sequence></xs:complexType>
      <xs:simpleType name="DataHandler"><xs:restriction base="xs:base64Binary"/></xs:simpleType>
    </xs:schema>
  </types>
</definitions>
